import lib as ml
import matplotlib.pyplot as plt
import numpy as np

x, y = ml.data.load_digits(n=1000)
x_train, x_test, _, _ = ml.data.train_test_split(x, y, test_size=0.1, random_state=0)
denoised = ml.models.PCA(n_components=9).fit(x_train).reconstruct(x_test[:32])

grid = np.block([[image.reshape(8, 8) for image in row] for row in denoised.reshape(4, 8, 64)])
plt.imshow(grid, cmap="gray")
plt.axis("off")
plt.show()
