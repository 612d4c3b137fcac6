"""Every benchmark in turn, which takes some hours on two cores: python -m benchmarks"""

import subprocess
import sys

MODULES = (
    "everyday",
    "coverage",
    "verdicts",
    "sweeps",
    "audit_speed",
    "kinds",
    "quantiles",
    "matched",
    "estimated",
    "search",
    "monitoring",
    "deployed",
    "reweighting",
    "passing",
    "weakening",
    "amounts",
    "rankings",
    "memorised",
    "peers",
    "export",
    "recommender",
    "safe_recommender",
    "asking",
    "leans",
    "raters",
    "text",
    "llm_audits",
    "llm_fixes",
    "long_run",
    "scale",
)

failed = []
for module in MODULES:
    print(f"\n## {module}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{module}"]).returncode:
        failed.append(module)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
