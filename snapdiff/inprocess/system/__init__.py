"""The process as the operating system sees it: threads, forking, memory statistics and limits."""
