"""What a user would do instead: decode with OpenJPEG, and work on pixels."""

import io

import imagecodecs
import numpy as np
import PIL.Image
from skimage.feature import local_binary_pattern
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

LBP_RINGS = ((8, 1), (16, 2))


def decode(file, reduce=0):
    if not reduce:
        return imagecodecs.jpeg2k_decode(file, numthreads=1)
    picture = PIL.Image.open(io.BytesIO(file))
    # Pillow rounds a reduced size to the nearest, and then rejects OpenJPEG's, which is rounded up.
    picture._size = tuple(-(-side >> reduce) << reduce for side in picture.size)
    picture.reduce = reduce
    picture.load()
    return np.asarray(picture)


def as_rgb(pixels):
    return pixels if pixels.ndim == 3 else np.repeat(pixels[..., None], 3, axis=2)


def lbp_and_colour(file, reduce=0):
    """Uniform LBP at two radii and three sizes, and a 4 x 4 x 4 colour histogram."""
    pixels = decode(file, reduce)
    grey, histograms = PIL.Image.fromarray(pixels).convert("L"), []
    for scaled in (grey, grey.reduce(2), grey.reduce(4)):
        for points, radius in LBP_RINGS:
            codes = local_binary_pattern(np.asarray(scaled), points, radius, "uniform")
            histograms.append(np.bincount(codes.astype(int).ravel(), minlength=points + 2))
    histograms.append(np.bincount(((as_rgb(pixels) >> 6) @ [16, 4, 1]).ravel(), minlength=64))
    return np.sqrt(np.concatenate([h / h.sum() for h in histograms]))


def svm(features, labels):
    """With its kernel chosen on the training set, if that has enough examples of each class."""
    model = make_pipeline(StandardScaler(), SVC(C=100))
    if np.unique(labels, return_counts=True)[1].min() < 3:
        return model.fit(features, labels)
    step = -(-len(labels) // 3000)
    search = GridSearchCV(
        model, {"svc__gamma": np.array([0.1, 1]) / features.shape[1]}, cv=3, refit=False
    )
    return model.set_params(**search.fit(features[::step], labels[::step]).best_params_).fit(
        features, labels
    )


class RawSubwindows(ClassifierMixin, BaseEstimator):
    """Marée et al.: extra-trees on random subwindows resized to 16 x 16, with T = 10, K = 30."""

    def _windows(self, file, count, rng):
        picture = PIL.Image.fromarray(decode(file)).convert(self.mode_)
        for share, down, across in rng.random((count, 3)):
            side = max(share * min(picture.size), 1)
            left, top = across * (picture.width - side), down * (picture.height - side)
            box = (left, top, left + side, top + side)
            yield np.asarray(picture.resize((16, 16), PIL.Image.NEAREST, box)).ravel()

    def fit(self, files, labels):
        rng, each = np.random.default_rng(0), -(-100_000 // len(files))
        self.mode_ = "L" if all(decode(file).ndim == 2 for file in files[:5]) else "RGB"
        windows = np.array([window for file in files for window in self._windows(file, each, rng)])
        self.trees_ = ExtraTreesClassifier(10, criterion="entropy", max_features=30, random_state=0)
        self.trees_.fit(windows, np.repeat(labels, each))
        return self

    def predict(self, files):
        rng = np.random.default_rng(1)
        votes = [
            self.trees_.predict_proba(list(self._windows(f, 100, rng))).sum(axis=0) for f in files
        ]
        return self.trees_.classes_[np.argmax(votes, axis=1)]


class Dino:
    """DINOv2-small's embedding of a batch of pixel arrays. Needs the `dino` extra."""

    def __init__(self):
        import torch
        from transformers import AutoModel

        torch.set_num_threads(1)
        self.torch, self.network = torch, AutoModel.from_pretrained("facebook/dinov2-small").eval()

    def __call__(self, arrays):
        resized = [
            PIL.Image.fromarray(as_rgb(a)).resize((224, 224), PIL.Image.BICUBIC) for a in arrays
        ]
        batch = (np.stack(resized) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        with self.torch.inference_mode():
            pixels = self.torch.from_numpy(batch).float().permute(0, 3, 1, 2)
            return self.network(pixel_values=pixels).pooler_output.numpy()

    def of_files(self, files):
        return np.concatenate(
            [self(map(decode, files[i : i + 8])) for i in range(0, len(files), 8)]
        )


def linear_head(features, labels):
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(features, labels)
