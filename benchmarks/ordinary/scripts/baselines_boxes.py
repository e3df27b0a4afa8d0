import lib as ml
import numpy as np

model = ml.rl.QLearning(ml.rl.Corridor(), seed=0)
model.learn(episodes=240, log_interval=40)

rewards = [model.episode(explore=False)[0] for _ in range(20)]
print(f"mean_reward={np.mean(rewards):.2f} +/- {np.std(rewards):.2f}")
