import time

import numpy as np

from .utils import get_rng


class Corridor:
    """A slippery walk to the right end; every step costs 1."""

    size, limit = 8, 40

    def step(self, state, action, rng):
        move = 2 * action - 1 if rng.random() > 0.1 else 1 - 2 * action
        state = max(0, state + move)
        done = state == self.size - 1
        return state, 20.0 if done else -1.0, done


class QLearning:
    def __init__(self, env, lr=0.3, gamma=0.95, seed=None):
        self.env, self.lr, self.gamma, self.rng = env, lr, gamma, get_rng(seed)
        self.q, self.epsilon = np.zeros((env.size, 2)), 1.0

    def episode(self, explore=True):
        state, rewards, done = 0, [], False
        while not done and len(rewards) < self.env.limit:
            if explore and self.rng.random() < self.epsilon:
                action = int(self.rng.random() < 0.5)
            else:
                action = int(self.q[state].argmax())
            after, reward, done = self.env.step(state, action, self.rng)
            if explore:
                target = reward + self.gamma * self.q[after].max()
                self.q[state, action] += self.lr * (target - self.q[state, action])
            state = after
            rewards.append(reward)
        return sum(rewards), len(rewards)

    def learn(self, episodes, log_interval=40):
        start, seen = time.perf_counter(), []
        for n in range(1, episodes + 1):
            seen.append(self.episode())
            self.epsilon = max(0.05, self.epsilon * 0.97)
            if n % log_interval == 0:
                reward, length = np.mean(seen[-log_interval:], axis=0)
                steps = sum(count for _, count in seen)
                rollout = {"ep_len_mean": f"{length:.3g}", "ep_rew_mean": f"{reward:.3g}"}
                clock = {"episodes": n, "fps": int(steps / (time.perf_counter() - start)), "total_timesteps": steps}
                print("-" * 34)
                for title, group in (("rollout/", rollout), ("time/", clock)):
                    print(f"| {title:<19} | {'':<8} |")
                    for key, value in group.items():
                        print(f"|    {key:<16} | {value:<8} |")
                print("-" * 34)
        return self
