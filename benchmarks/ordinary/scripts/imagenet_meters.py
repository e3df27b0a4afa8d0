import argparse
import time

import lib as ml

parser = argparse.ArgumentParser()
parser.add_argument("--seed", default=None, type=int)
args = parser.parse_args()
if args.seed is not None:
    ml.manual_seed(args.seed)


class AverageMeter:
    def __init__(self, name, fmt):
        self.name, self.fmt, self.sum, self.count = name, fmt, 0.0, 0

    def update(self, val, n=1):
        self.val, self.sum, self.count = val, self.sum + val * n, self.count + n
        self.avg = self.sum / self.count

    def __str__(self):
        return f"{self.name} {self.val:{self.fmt}} ({self.avg:{self.fmt}})"


def run(loader, prefix, training):
    clock, losses = AverageMeter("Time", "6.3f"), AverageMeter("Loss", ".4e")
    top1, top5 = AverageMeter("Acc@1", "6.2f"), AverageMeter("Acc@5", "6.2f")
    end = time.time()
    for i, (images, target) in enumerate(loader):
        output = model(images)
        loss, grad = ml.nn.cross_entropy(output, target)
        if training:
            optimizer.zero_grad()
            model.backward(grad)
            optimizer.step()
        losses.update(loss, len(target))
        top1.update(100 * ml.metrics.top_k_accuracy(output, target, 1), len(target))
        top5.update(100 * ml.metrics.top_k_accuracy(output, target, 5), len(target))
        clock.update(time.time() - end)
        end = time.time()
        if i % 5 == 0:
            print(f"{prefix}[{i + 1:2d}/{len(loader)}]", clock, losses, top1, top5, sep="\t")
    return top1.avg, top5.avg


print("=> creating model 'mlp32'")
model = ml.nn.mlp(64, 32, 10)
optimizer = ml.optim.SGD(model.parameters(), lr=0.006, momentum=0.9)
train_loader = ml.data.DataLoader(*ml.data.load_digits(), shuffle=True, transform=ml.data.random_flip)
val_loader = ml.data.DataLoader(*ml.data.load_digits(train=False), batch_size=50)
for epoch in range(4):
    run(train_loader, f"Epoch: [{epoch}]", training=True)
    acc1, acc5 = run(val_loader, "Test: ", training=False)
    print(f" *   Acc@1 {acc1:.3f} Acc@5 {acc5:.3f}")
