"""Exact memories over words and tokens: the prime sieve and the pair cache."""
