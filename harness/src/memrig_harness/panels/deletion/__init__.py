"""The deletion audit: is a forgotten record gone from replies, from scores and from the state?"""
