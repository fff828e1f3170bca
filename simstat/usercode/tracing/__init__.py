"""Recording of the files, modules and programs that user code accesses."""
