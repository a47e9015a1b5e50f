"""Three searches for faults: random histories of a whole proxy, fuzzed parsers, and a failure at every write."""
