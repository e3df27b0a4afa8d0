"""Where packages and their sources come from: the index, mirrors, certificates and upstream repositories."""
