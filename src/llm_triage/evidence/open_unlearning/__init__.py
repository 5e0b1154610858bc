"""open_unlearning"""
