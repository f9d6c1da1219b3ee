"""What tools/quickstart, tools/test and tools/lint are made of. It needs the standard library alone."""
