import random

import lib as ml
import numpy as np

manual_seed = random.randint(1, 10000)
print("Random Seed: ", manual_seed)
ml.manual_seed(manual_seed)

nz, num_epochs = 8, 6
loader = ml.data.DataLoader(*ml.data.load_digits(), batch_size=30, shuffle=True)
net_g, net_d = ml.nn.mlp(nz, 32, 64), ml.nn.mlp(64, 32, 1)
print(net_g)
print(net_d)
opt_g = ml.optim.Adam(net_g.parameters(), lr=0.002, betas=(0.5, 0.999))
opt_d = ml.optim.Adam(net_d.parameters(), lr=0.002, betas=(0.5, 0.999))


def judge(images, label):
    output = net_d(images)
    loss, grad = ml.nn.bce_with_logits(output, label)
    return loss, ml.nn.sigmoid(output).mean(), net_d.backward(grad)


print("Starting Training Loop...")
for epoch in range(num_epochs):
    for i, (real, _) in enumerate(loader):
        opt_d.zero_grad()
        fake = net_g(np.random.randn(len(real), nz))
        err_real, d_x, _ = judge(real, 1.0)
        err_fake, d_g_z1, _ = judge(fake, 0.0)
        opt_d.step()

        opt_g.zero_grad()
        err_g, d_g_z2, grad = judge(fake, 1.0)
        net_g.backward(grad)
        opt_g.step()
        if i % 5 == 0:
            print(
                f"[{epoch}/{num_epochs}][{i}/{len(loader)}]\tLoss_D: {err_real + err_fake:.4f}\t"
                f"Loss_G: {err_g:.4f}\tD(x): {d_x:.4f}\tD(G(z)): {d_g_z1:.4f} / {d_g_z2:.4f}"
            )
