"""relearn"""
