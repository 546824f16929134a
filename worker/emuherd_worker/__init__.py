"""What runs on a volunteer's machine: the jobs, and the process that keeps them in bounds."""
