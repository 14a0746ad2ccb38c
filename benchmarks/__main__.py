import argparse
import contextlib

import pipelines
from benchmarks import features, latency, limits, object_storage, questions, scale, warm, whole_commands

WARM = [questions.csv, questions.parquet, questions.lines, warm.scans, warm.others, warm.untidy, warm.reruns]
WARM += [features.measures, features.formats, features.sinks]
COLD = [whole_commands.commands, whole_commands.workers, whole_commands.growth, limits.limits, latency.dags]
COLD += [scale.scale, object_storage.object_storage]
PARTS = {part.__name__: part for part in WARM + COLD}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Times are in seconds.")
    parser.add_argument("parts", nargs="*", help=f"Any of {', '.join(PARTS)}. Default: all.")
    names = parser.parse_args().parts or list(PARTS)
    if unknown := set(names) - set(PARTS):
        parser.error(f"no part {unknown.pop()}; there are {', '.join(PARTS)}")
    for name in names:
        print(f"\n## {name}", flush=True)
        with pipelines.cluster() if PARTS[name] in WARM else contextlib.nullcontext():
            PARTS[name]()
