"""Side-by-side timings. Each module is a suite, whose `CASES` maps titles to makers of a Case."""
