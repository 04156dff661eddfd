"""Runs Stable-Baselines3's DQN under `snapdiff run` while its replay buffer fills: as it is, and with a leak added.

python benchmarks/training.py [--seconds 300]
"""

import argparse
import sys
import tempfile
import time

import processes


def train(seconds, leaks):
    from stable_baselines3 import DQN

    q_values, end = [], time.monotonic() + seconds

    def on_step(variables, _):
        if leaks:
            observation, _ = model.policy.obs_to_tensor(variables["new_obs"])
            q_values.append(model.q_net(observation))  # keeps its autograd graph
        return time.monotonic() < end

    model = DQN("MlpPolicy", "CartPole-v1", seed=0, device="cpu")
    model.learn(10**7, callback=on_step)


def measure(seconds):
    for variant in ("plain", "leaking"):
        with tempfile.TemporaryDirectory() as folder:
            program = (sys.executable, __file__, "--seconds", seconds, "--train", variant)
            report = processes.python("-m", "snapdiff", "run", "--out", folder, "--format", "json", "--", *program).json
        print(f"{variant}: {report['verdict']}, from {len(report['snapshots'])} snapshots")
        for part in ("findings", "bounded"):
            for finding in report[part]:
                print(f"  {part}: {finding['title']}, at {finding['holder']}, from {finding['sites'][:1]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--train", help=argparse.SUPPRESS)
    options = parser.parse_args()
    train(options.seconds, options.train == "leaking") if options.train else measure(options.seconds)
