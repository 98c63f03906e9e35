"""The adapters' reducers and settings, against the real libraries and against fork."""

import pytest

from tests.runtime.against_fork import assert_same, printed

PROGRAMS = {
    "absl": """
        from absl import flags, logging
        stride = flags.DEFINE_integer("stride", 1, "", short_name="s", lower_bound=0)
        flags.DEFINE_multi_string("tag", [], "")
        flags.DEFINE_enum("kind", "a", ["a", "b"], "")
        flags.DEFINE_alias("step", "stride")
        FLAGS, own = flags.FLAGS, flags.FlagValues()
        flags.DEFINE_bool("fast", False, "", flag_values=own)
        FLAGS(["program", "-s=5", "--tag=x", "--tag=y", "--verbosity=1"])
        own(["program", "--fast"])
        FLAGS.kind = "b"
        def change():
            FLAGS.stride = 6
            return stride.value, FLAGS.s, FLAGS.step, failure(setattr, FLAGS, "stride", -1)
        show(
            values=lambda: (FLAGS.stride, FLAGS.tag, FLAGS.kind, FLAGS["stride"].present, own.fast),
            installed=lambda: (FLAGS.verbosity, logging.get_verbosity(), FLAGS is flags.FLAGS),
            changed=change,
        )
    """,
    "cv2": """
        import cv2, numpy as np
        cv2.setNumThreads(0)
        cv2.setUseOptimized(False)
        picture = cv2.resize(np.random.default_rng(1).integers(0, 200, (32, 32), "uint8"), (128, 128))
        clahe = cv2.createCLAHE(3.5, (2, 4))
        finders = [cv2.ORB_create(20, edgeThreshold=9), cv2.FastFeatureDetector_create(30), cv2.GFTTDetector_create(9)]
        finders += [cv2.SIFT_create(9, sigma=1.2), cv2.SIFT_create(enable_precise_upscale=True)]
        matchers = [cv2.StereoBM_create(16, 7), cv2.StereoSGBM_create(1, 16, 5, P1=20, P2=90)]
        point, match = finders[0].detect(picture)[0], cv2.DMatch(1, 2, 0.5)
        show(
            settings=lambda: (cv2.getNumThreads(), cv2.useOptimized()),
            clahe=lambda: clahe.apply(picture).sum(),
            finders=lambda: [[point.pt for point in finder.detect(picture)][:5] for finder in finders],
            matchers=lambda: [matcher.compute(picture, np.roll(picture, -3, 1)).sum() for matcher in matchers],
            records=lambda: (point.pt, point.angle, point.octave, match.trainIdx, match.distance),
        )
    """,
    "PIL": """
        import io, zlib
        from PIL import Image, ImageDraw, ImageFont
        default = ImageFont.load_default(18)
        open("a.ttf", "wb").write(default.font_bytes)
        with open("a.ttf", "rb") as file:
            fonts = [default, ImageFont.truetype(file, 12), ImageFont.truetype("a.ttf", 20)]
        fonts += [ImageFont.load_default_imagefont(), ImageFont.TransposedFont(default, Image.Transpose.ROTATE_90)]
        frames = [Image.new("RGB", (4, 4), colour) for colour in ("red", "blue", "green")]
        kinds = ("gif", "tiff", "png", "webp")
        for kind in kinds: frames[0].save(f"a.{kind}", save_all=True, append_images=frames[1:], lossless=True)
        for kind in ("jpg", "bmp"): frames[0].save(f"a.{kind}")
        lazy = [Image.open(io.BytesIO(open(f"a.{kind}", "rb").read())) for kind in kinds]
        loaded = [Image.open(f"a.{kind}") for kind in (*kinds, "jpg", "bmp")]
        for picture in loaded:
            picture.seek(getattr(picture, "n_frames", 1) // 2)
            picture.load()
            picture.label = "own"
        with Image.open("a.jpg") as closed: pass
        made = [frames[1].convert(mode) for mode in ("1", "P", "I", "F", "CMYK", "LA")]
        made.append(frames[2].convert("RGBA").quantize())
        paper = Image.new("L", (4, 4))
        pen = ImageDraw.Draw(paper)
        def colour(picture): return picture.convert("RGBA").getpixel((0, 0))
        def last(picture):
            picture.seek(picture.n_frames - 1)
            return colour(picture)
        show(
            fonts=lambda: [zlib.crc32(bytes(font.getmask("Wig"))) for font in fonts],
            variant=lambda: fonts[1].font_variant(size=30).getlength("Wig"),
            lazy=lambda: [(picture.format, last(picture)) for picture in lazy],
            loaded=lambda: [(picture.format, picture.label, picture.tell(), colour(picture)) for picture in loaded],
            made=lambda: ([(picture.mode, colour(picture)) for picture in made], closed.size, closed.format),
            pen=lambda: pen.point((0, 0), 9) or colour(paper),
        )
    """,
    "rdkit": """
        from rdkit import Chem, RDLogger, rdBase
        from rdkit.Chem import AllChem, PropertyMol, rdFingerprintGenerator
        RDLogger.DisableLog("rdApp.warning")
        Chem.SetUseLegacyStereoPerception(not Chem.GetUseLegacyStereoPerception())
        mol = Chem.AddHs(Chem.MolFromSmiles("CCO"))
        AllChem.EmbedMolecule(mol, randomSeed=1)
        AllChem.ComputeGasteigerCharges(mol)
        mol.SetProp("_Name", "ethanol"), mol.SetDoubleProp("potency", 0.1), mol.GetBondWithIdx(0).SetIntProp("n", 3)
        mol.label = "own"
        editable, keeper = Chem.RWMol(mol), PropertyMol.PropertyMol(mol)
        reaction = AllChem.ReactionFromSmarts("[C:1][OH]>>[C:1]Cl")
        reaction.SetProp("name", "swap")
        morgan = rdFingerprintGenerator.GetMorganGenerator(radius=1, fpSize=64)
        def described(mol): return type(mol), mol.GetProp("_Name"), mol.GetBondWithIdx(0).GetPropsAsDict()
        show(
            mol=lambda: (mol.GetPropsAsDict(), mol.label, mol.GetAtomWithIdx(2).GetProp("_GasteigerCharge")),
            exact=lambda: mol.GetConformer().GetPositions()[0].tolist(),
            kinds=lambda: ([described(each) for each in (mol, editable, keeper)], editable.AddAtom(Chem.Atom(6))),
            reaction=lambda: (reaction.GetProp("name"), len(reaction.RunReactants([Chem.RemoveHs(mol)]))),
            fingerprint=lambda: morgan.GetFingerprint(mol).ToBitString(),
            settings=lambda: (rdBase.LogStatus(), Chem.GetUseLegacyStereoPerception()),
        )
        print(give(lambda: mol).GetPropsAsDict())
        Chem.SetDefaultPickleProperties(Chem.PropertyPickleOptions.MolProps)
        print(give(lambda: mol).GetPropsAsDict())
    """,
    "numpy": """
        import tempfile, numpy as np
        np.random.seed(3), np.set_printoptions(precision=2), np.seterr(divide="ignore")
        class Tagged(np.ndarray): pass
        tagged = [np.array(items).view(Tagged) for items in ([1, 2], [None, np.nan], [])]
        masked = np.ma.array([1, 2, 3], mask=[0, 1, 0], hard_mask=True, fill_value=7)
        for array in (*tagged, masked): array.tag = "own"
        for name in ("a.npy", "b.npy", "new.npy"): np.save(name, np.arange(4) + len(name))
        replaced, deleted = np.load("a.npy", mmap_mode="r"), np.load("b.npy", mmap_mode="r+")
        os.replace("new.npy", "a.npy"), os.remove("b.npy")
        newer, nameless = np.load("a.npy", mmap_mode="r"), np.memmap(tempfile.TemporaryFile(), "i4", "w+", 9000, (2,))
        rows = [deleted[n:] for n in range(4)]
        def fill():
            rows[1][0] = nameless[1] = 99
            deleted.flush()
        show(
            settings=lambda: (np.random.rand(), str(np.ones(1) / 3), np.geterr()),
            attributes=lambda: [array.tag for array in (*tagged, masked)],
            masked=lambda: (masked.hardmask, masked.filled().tolist(), masked[1] is np.ma.masked),
            nan=lambda: tagged[1][1] is np.nan,
            memmaps=lambda: (replaced.tolist(), newer.tolist(), fill()),
        )
        print(deleted.tolist(), nameless.tolist())
    """,
    "pandas": """
        import numpy as np, pandas as pd
        pd.set_option("display.max_rows", 7)
        frame = pd.DataFrame({"tag": pd.Series(["a", np.nan, pd.NA, pd.NaT], dtype=object), "n": range(4)})
        frame.name, frame._own, frame.attrs["unit"], frame.index.label = "train", 1, "m", "rows"
        series = pd.Series(["a"], name="words")
        series.source = frame
        series.str.upper()
        class Own(pd.DataFrame): pass
        own = Own({"a": [1]})
        own.label = "own"
        show(
            option=lambda: pd.get_option("display.max_rows"),
            attributes=lambda: (frame.name, frame._own, frame.attrs, frame.index.label, own.label, type(own)),
            series=lambda: (series.name, series.source is frame, series.str.upper().tolist()),
            missing=lambda: [(tag is np.nan, tag is pd.NA, tag is pd.NaT) for tag in frame.tag],
        )
    """,
    "sympy": """
        import sympy as sp
        from sympy.utilities.lambdify import implemented_function
        x, y = sp.symbols("x y")
        own = implemented_function("own", lambda value: value + 1)
        made = [sp.lambdify(x, sp.sin(x) * sp.pi, module) for module in ("math", "numpy", "mpmath", "sympy", "scipy")]
        made += [sp.lambdify(x, own(x)), sp.lambdify(x, sp.sin(x), {"sin": abs})]
        matrix = sp.lambdify([(x, y)], sp.Matrix([x * y, (x * y) ** 2]), cse=True)
        show(made=lambda: [float(function(2)) for function in made], matrix=lambda: matrix((2, 3)).tolist())
    """,
    "sklearn": """
        import sklearn
        sklearn.set_config(assume_finite=True)
        show(config=lambda: sklearn.get_config()["assume_finite"])
    """,
    "matplotlib": """
        import matplotlib
        matplotlib.rcParams["lines.linewidth"] = 7
        show(width=lambda: matplotlib.rcParams["lines.linewidth"])
    """,
    "torchvision": """
        import torchvision
        torchvision.set_image_backend("accimage")
        show(backend=torchvision.get_image_backend)
    """,
    "multiprocess dill": """
        import multiprocess
        size = len("four")
        def scale(n): return n * size
        with multiprocess.get_context(mp.get_start_method()).Pool(1) as pool:
            print(pool.map(lambda n: scale(n) + size, [1, 2]))
    """,
}


@pytest.mark.parametrize("library", PROGRAMS)
def test_workers_see_what_they_do_under_fork(tmp_path, library):
    assert_same(tmp_path, PROGRAMS[library])


def test_a_variable_font_keeps_its_axes(tmp_path):
    program = """
        from fontTools.fontBuilder import FontBuilder
        from fontTools.pens.ttGlyphPen import TTGlyphPen
        from fontTools.ttLib.tables.TupleVariation import TupleVariation
        from PIL import ImageFont
        pen = TTGlyphPen(None)
        pen.moveTo((0, 0)), pen.lineTo((0, 500)), pen.lineTo((500, 0)), pen.closePath()
        builder = FontBuilder(1000)
        builder.setupGlyphOrder([".notdef"]), builder.setupCharacterMap({}), builder.setupGlyf({".notdef": pen.glyph()})
        builder.setupHorizontalMetrics({".notdef": (600, 0)}), builder.setupHorizontalHeader(ascent=900)
        builder.setupNameTable({"familyName": "Own", "styleName": "Regular"}), builder.setupOS2(), builder.setupPost()
        styles = [{"stylename": name, "location": {"wght": n}} for name, n in (("Short", 0), ("Tall", 9))]
        builder.setupFvar([("wght", 0, 0, 9, "Weight")], styles)
        builder.setupGvar({".notdef": [TupleVariation({"wght": (0, 1, 1)}, [(0, 0), (0, 400), *[(0, 0)] * 5])]})
        builder.save("own.ttf")
        fonts = [ImageFont.truetype("own.ttf", 40) for _ in range(3)]
        fonts[1].set_variation_by_axes([4])
        fonts[2].set_variation_by_name("Tall")
        show(heights=lambda: len({font.getbbox("a") for font in fonts}), all=lambda: [f.getbbox("a") for f in fonts])
    """
    assert assert_same(tmp_path, program)[0] == "heights: 3"


def test_a_typed_dict_of_numba_stays_behind_whole(tmp_path):
    program = """
        from numba.typed import Dict
        table = Dict()
        table[1] = 1.5
        print(give(lambda: failure(lambda: table[1])))
    """
    (error,) = printed(tmp_path, program)
    assert error.startswith("UnsentError: table") and "all of table" in error


def test_joblib_saves_a_lambda(tmp_path):
    program = """
        import joblib, jupyter_spawnsafe
        jupyter_spawnsafe.enable(saves=True)
        joblib.dump([lambda: 7], "a.pkl")
        print(joblib.load("a.pkl")[0]())
    """
    assert printed(tmp_path, program) == ["7"]


def test_the_shells_of_ipython_and_ipykernel_are_refused(tmp_path):
    program = """
        from IPython.terminal.interactiveshell import TerminalInteractiveShell
        from ipykernel.zmqshell import ZMQInteractiveShell
        for cls in (TerminalInteractiveShell, ZMQInteractiveShell): print(refusal(object.__new__(cls)))
    """
    assert ["use subprocess" in line for line in printed(tmp_path, program)] == [True, True]


@pytest.mark.parametrize("library", ["scipy", "datasets", "transformers", "torchmetrics", "lightning"])
def test_a_library_that_is_slow_to_import_is_offered_to_spares(tmp_path, library):
    program = f"""
        import {library}
        from jupyter_spawnsafe.runtime.process import tables
        print({library!r} in tables.preloaded, tables.preloaded <= sys.modules.keys() | {{"PIL.Image"}})
    """
    assert printed(tmp_path, program) == ["True True"]
