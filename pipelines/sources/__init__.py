"""Inputs -> manifest -> bytes: listing, stores and compression."""
