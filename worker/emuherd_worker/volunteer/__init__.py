"""A volunteer's worker: join a campaign, take leases, and upload their results.

`daemon` ties the modules together, and a task passes through them in this order:

1. `consumer` hears the id of a lease on the host's queue, and `client` claims it over HTTPS.
2. `vetting` checks each of its tasks against `allowance`, which follows the `preferences`.
3. `executor` runs the task in a child process. It carries numbers and the name of an installed job
   kind, never code. A simulation's progress is kept in `saved_simulations`. It may use a GPU that
   the preferences lend, once that has passed its test in `execution.gpu_pool`.
4. The result waits in the `outbox` until `uploader` has delivered it.
"""
