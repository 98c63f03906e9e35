"""Pillow, OpenCV, scikit-image and Albumentations."""

from jupyter_spawnsafe.libraries.schema import FILE_HANDLE, Library, Refused

LIBRARY = Library(
    distributions={
        "PIL": "pillow",
        "cv2": "opencv-python",
        "skimage": "scikit-image",
        "albumentations": "albumentations",
        "pillow_heif": "pillow-heif",
    },
    pure="albumentations.**",
    returns_data="PIL.** cv2.** skimage.**",
    impure_when_called="albumentations.**",
    refused={
        FILE_HANDLE: "cv2.VideoCapture cv2.VideoWriter",
        Refused("an OpenCV object", reducers_send=True): "cv2.createCLAHE cv2.SIFT_create cv2.ORB_create "
        "cv2.StereoSGBM_create cv2.StereoBM_create cv2.SIFT.create cv2.ORB.create cv2.StereoSGBM.create "
        "cv2.StereoBM.create cv2.KeyPoint",
    },
    # None of OpenCV's classes can be pickled. Its functions give arrays, and many of them have capitals too.
    refused_families={
        Refused("an OpenCV object", reducers_send=False): "cv2.**_create cv2.**.create cv2.create* cv2.dnn.readNet* "
        "cv2.**Detector cv2.**Matcher cv2.**Classifier cv2.**Descriptor cv2.**Model cv2.UMat cv2.KalmanFilter",
    },
    uses_state_of={
        "albumentations": "cv2 numpy PIL torch",
        "PIL": "",
        "cv2": "numpy",
        "skimage": "numpy scipy PIL imageio",
        "imageio": "PIL numpy",
    },
    draws_unseen="albumentations skimage",
    live_classes={"bulk": "PIL.Image.Image"},
    stateless="PIL.** cv2.** skimage.** imageio.**",
    state_setters="cv2.set* cv2.**.set* skimage.use_plugin",
    harmless_state="cv2.setNumThreads cv2.setUseOpenCL cv2.setUseOptimized cv2.setMouseCallback",
    only_reads="albumentations.** imageio.**",
    faithful_members="cv2.** skimage.** imageio.**",
    faithful="PIL.Image.new PIL.Image.fromarray PIL.Image.frombytes PIL.Image.merge PIL.Image.blend "
    "PIL.ImageOps.** PIL.ImageFilter.** PIL.ImageChops.** cv2.imread cv2.imdecode cv2.imencode "
    "cv2.resize cv2.cvtColor cv2.flip cv2.rotate cv2.warpAffine cv2.warpPerspective "
    "cv2.GaussianBlur cv2.blur cv2.medianBlur cv2.threshold cv2.Canny cv2.normalize cv2.merge "
    "cv2.split cv2.copyMakeBorder cv2.getStructuringElement cv2.getRotationMatrix2D "
    "cv2.createHanningWindow cv2.getPerspectiveTransform cv2.getGaussianKernel cv2.dilate cv2.erode "
    "skimage.io.imread "
    "skimage.color.** skimage.transform.** skimage.filters.** skimage.util.** skimage.data.** "
    "imageio.imread imageio.mimread albumentations.**",
    plain_results="PIL.convert PIL.copy PIL.resize PIL.crop PIL.rotate PIL.transpose PIL.filter PIL.size "
    "PIL.width PIL.height PIL.mode PIL.tobytes",
    array_like="PIL.**",
    repeatable="pillow_heif.register_heif_opener pillow_heif.register_avif_opener",
)
