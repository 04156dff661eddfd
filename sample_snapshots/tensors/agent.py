"""An agent files the tensor of every observation under its step number, and never discards one."""

import torch

import snapdiff


class Agent:
    def __init__(self):
        self.policy = torch.nn.Linear(3 * 42 * 42, 4)
        self.inputs = {}

    @torch.no_grad()
    def decide(self, step):
        observation = torch.rand(3, 42, 42)
        self.inputs[step] = observation
        return int(self.policy(observation.flatten()).argmax())


snapdiff.start()
agent = Agent()
for number in range(2):
    for step in range(500):
        agent.decide(500 * number + step)
    snapdiff.capture(f"{number}.snapdiff")
