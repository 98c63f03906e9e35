"""Pillow, OpenCV, scikit-image and Albumentations."""

from jupyter_spawnsafe.libraries.schema import FILE_HANDLE, Library

LIBRARY = Library(
    distributions={
        "PIL": "pillow",
        "cv2": "opencv-python",
        "skimage": "scikit-image",
        "albumentations": "albumentations",
    },
    pure="albumentations.**",
    returns_data="PIL.** cv2.** skimage.**",
    impure_when_called="albumentations.**",
    refused={FILE_HANDLE: "cv2.VideoCapture"},
    uses_state_of={"albumentations": "cv2 numpy"},
    draws_unseen="albumentations skimage",
    live_classes={"bulk": "PIL.Image.Image"},
)
