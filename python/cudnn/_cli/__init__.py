"""The command line. `doctor` imports nothing else of the package, which another distribution may have overwritten."""
