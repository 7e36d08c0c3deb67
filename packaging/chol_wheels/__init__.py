"""Pins, repair, audit and diagnosis for wheels that link NVIDIA libraries."""
