"""next_band"""
