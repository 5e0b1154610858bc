"""What everything else leans on: options, records, statistics, files, the cache and logging."""
