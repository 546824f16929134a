"""What runs on a volunteer's machine: the jobs, and the processes that fetch and limit them."""
