import os
import sys

from bench import files, live, scenes

PARTS = {
    "start-up": live.start_up,
    "nine": live.the_nine,
    "settled": live.until_settled,
    "daemonset": live.big_daemon_set,
    "live": live.ten_thousand_pods,
    "file": files.largest,
    "changes": files.changes,
    "scenes": scenes.predictions,
    "growth": files.growth,
}

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"No such part: {', '.join(unknown)}. The parts are {', '.join(PARTS)}.")
os.environ["KUBECONFIG"] = os.devnull
for name in sys.argv[1:] or PARTS:
    PARTS[name]()
