"""The optimisers that search within the bound."""
