"""What must hold of a toy campaign's ledger and files, whatever has befallen it."""

import hashlib
import signal

from tests.campaigns import count, query, wrong_results_in_use

#: Each finds the rows that break a rule.
RULES = {
    "a host has two live results for a task": """
        SELECT task_id FROM results WHERE standing != 'withdrawn'
        GROUP BY task_id, host_id HAVING count(*) > 1""",
    "a host's credit is not that of its accepted results": """
        SELECT id FROM hosts WHERE 1e-6 < abs(credit - (SELECT total(credit) FROM results
            WHERE host_id = hosts.id AND (standing = 'accepted' OR input_replaced)))""",
    "a done task's result is not an accepted one of its own": """
        SELECT tasks.id FROM tasks JOIN results ON results.id = result_id
        WHERE state = 'done' AND (standing != 'accepted' OR task_id != tasks.id)""",
    "a live result was made from a withdrawn one": """
        SELECT made.id FROM result_inputs JOIN results AS made ON made.id = result_id
        JOIN results AS input ON input.id = input_id
        WHERE made.standing != 'withdrawn' AND input.standing = 'withdrawn'""",
    "a task runs with no open attempt, or has one and doesn't run": """
        SELECT id FROM tasks WHERE (state = 'running') != EXISTS (
            SELECT 1 FROM attempts WHERE task_id = tasks.id AND state = 'open')""",
    "a lease is open with no open attempt, or closed with one": """
        SELECT id FROM leases WHERE (state != 'closed') != EXISTS (
            SELECT 1 FROM attempts WHERE lease_id = leases.id AND state = 'open')""",
    "a queued task wants nothing, and waits for nothing": """
        SELECT id FROM tasks WHERE state = 'queued' AND wants IS NULL AND NOT EXISTS (
            SELECT 1 FROM task_inputs JOIN tasks AS input ON input.id = input_id
            WHERE task_id = tasks.id AND input.state != 'done')""",
    "an emulator rests on a withdrawn result, and is not marked": """
        SELECT version FROM emulators JOIN emulator_results USING (version)
        JOIN results ON id = result_id WHERE standing = 'withdrawn' AND NOT marked""",
}


def broken_rules(folder):
    return [f"{rule}: {rows[:5]}" for rule, sql in RULES.items() if (rows := query(folder, sql))]


class Audit:
    """Of honest hosts: a result that was once accepted stays, unless its file was damaged."""

    def __init__(self, folder):
        self._folder = folder
        self.damaged, self.accepted, self._problems = set(), {}, []

    def look(self):
        rows = query(self._folder, "SELECT id, digest, standing, withdrawn_for FROM results")
        now = {number: rest for number, *rest in rows}
        for number, digest in list(self.accepted.items()):
            found, standing, why = now.get(number, (None, None, None))
            excused = digest in self.damaged or (why == "its input was withdrawn" and self.damaged)
            if found != digest or (standing != "accepted" and not excused):
                self._problems.append(f"result {number} was accepted, and is {standing}: {why}")
                del self.accepted[number]
        self.accepted |= {
            n: digest for n, (digest, standing, _) in now.items() if standing == "accepted"
        }

    def note_exit(self, name, status, output):
        if status != -signal.SIGKILL:
            self._problems.append(f"{name} ended by itself, with {status}: {output[-600:]}")

    def files_are_whole(self):
        sql = "SELECT DISTINCT digest FROM tasks JOIN results ON results.id = result_id"
        paths = (self._folder / "results" / f"{d}.safetensors" for (d,) in query(self._folder, sql))
        return all(hashlib.sha256(each.read_bytes()).hexdigest() == each.stem for each in paths)

    def problems(self):
        self.look()
        found = {
            "tasks are not done": count(self._folder, "tasks", "state != 'done'"),
            "honest hosts were struck": count(self._folder, "hosts", "strikes"),
            "results in use are wrong": wrong_results_in_use(self._folder),
            "ledger is damaged": query(self._folder, "PRAGMA integrity_check") != [("ok",)],
        }
        return [
            *self._problems,
            *broken_rules(self._folder),
            *(f"{n} {what}" for what, n in found.items() if n),
        ]
