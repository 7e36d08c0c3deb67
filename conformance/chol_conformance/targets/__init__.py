"""Targets: thin adapters around the implementations under test."""
