"""What each job kind takes and gives. The functions that do the work are in emuherd_worker.jobs."""
