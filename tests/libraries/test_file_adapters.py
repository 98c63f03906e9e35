"""The adapters of libraries whose objects are open files, against the real libraries and against fork."""

import pytest

from tests.runtime.against_fork import assert_same, printed

ELSEWHERE = """
        os.mkdir("elsewhere")
        os.chdir("elsewhere")
"""
HDF5 = """
        import h5py, io, numpy as np
        with h5py.File("b.h5", "w") as out:
            out["far"] = np.arange(3)
        with h5py.File("a.h5", "w", libver="latest") as out:
            out["g/x"] = np.arange(6).reshape(2, 3)
            out["g"].attrs["unit"] = "m"
            out["words"] = ["fig", "plum"]
            out["kind"] = np.dtype("f4")
            out["link"] = h5py.ExternalLink("b.h5", "far")
            gone = out["words"]
"""
LMDB = """
        import lmdb
        for name in ("a", "b"):
            with lmdb.open(name, max_dbs=4) as out:
                tables = [out.open_db(b"first"), out.open_db(b"second", dupsort=True), out.open_db(b"third")]
                with out.begin(write=True) as txn:
                    txn.put(b"k", name.encode())
                    for n, table in enumerate(tables): txn.put(b"k", b"%d" % n, db=table)
        with lmdb.open("c.mdb", subdir=False) as out, out.begin(write=True) as txn:
            txn.put(b"k", b"c")
"""
NETCDF = """
        import netCDF4
        for name, form in (("a.nc", "NETCDF4"), ("b.nc", "NETCDF3_CLASSIC"), ("c.nc", "NETCDF3_CLASSIC")):
            with netCDF4.Dataset(name, "w", format=form) as out:
                out.createDimension("t", None)
                out.title = name
                for holder in (out, out.createGroup("g")) if name == "a.nc" else (out,):
                    made = holder.createVariable("v", "i2", ("t",), fill_value=-1)
                    made.scale_factor = 0.5
                    made[:] = [1, 2, -0.5]
"""
RASTER = """
        import numpy as np, rasterio
        from rasterio.vrt import WarpedVRT
        profile = dict(driver="GTiff", width=8, height=8, count=1, dtype="uint8", crs="EPSG:4326", nodata=0)
        profile["transform"] = rasterio.Affine(1, 0, 3, 0, -1, 9)
        with rasterio.open("a.tif", "w", **profile) as out:
            out.write(np.arange(64, dtype="uint8").reshape(1, 8, 8))
            out.build_overviews([2])
"""


def test_h5py(tmp_path):
    program = """
        class Own(h5py.File): pass
        file = Own("a.h5", "r", rdcc_nbytes=12345)
        file.label = "own"
        group, x, far, kind = file["g"], file["g/x"], file["link"], file["kind"]
        attrs, words, floats, members = group.attrs, file["words"].asstr(), x.astype("f4"), file.items()
        alone = h5py.File("b.h5")["far"]
        in_core = h5py.File("b.h5", driver="core")
        in_memory = h5py.File(io.BytesIO(open("b.h5", "rb").read()))
        for name in ("c.h5", "d.h5"): open(name, "wb").write(open("a.h5", "rb").read())
        swmr, unlocked = h5py.File("c.h5", swmr=True), h5py.File("d.h5", locking=False)
        class Data:
            def __init__(self): self.closed, self.gone, self.x = out, gone, x
            def read(self): return bool(self.closed), self.x[1].tolist()
        show(
            file=lambda: (type(file), file.label, file.filename, file.id.get_access_plist().get_cache()),
            parts=lambda: (x[:].tolist(), x.parent == group, x.file == file, far[:].tolist(), kind.dtype),
            views=lambda: (dict(attrs), words[1], floats[0].dtype, [name for name, _ in members]),
            others=lambda: (alone[2], in_core.driver, in_core["far"][1], in_memory["far"][2]),
            options=lambda: (swmr.swmr_mode, unlocked.id.get_access_plist().get_file_locking()),
            argument=Data().read,
        )
    """
    assert_same(tmp_path, HDF5 + program + ELSEWHERE + "        print(give(lambda: x[0].tolist()))")


def test_lmdb(tmp_path):
    program = """
        env = lmdb.open("a", readonly=True, lock=False, readahead=False, max_dbs=4)
        second = env.open_db(b"second", dupsort=True)
        txn, of_second, main = env.begin(), env.begin(db=second, buffers=True), env.open_db()
        only_txn = lmdb.open("c.mdb", subdir=False, readonly=True, lock=False).begin()
        class Data:
            def __init__(self): self.closed, self.txn = out, txn
            def read(self): return self.txn.get(b"k")
    """
    checks = """
        show(
            env=lambda: (env.flags(), env.begin().get(b"k"), env.begin(env.open_db(b"third")).get(b"k")),
            databases=lambda: (txn.get(b"k", db=second), txn.get(b"k", db=main), second.flags()),
            transactions=lambda: (type(of_second.get(b"k")), bytes(of_second.get(b"k")), only_txn.get(b"k")),
            argument=Data().read,
        )
        print(txn.get(b"k", db=second))
    """
    assert_same(tmp_path, LMDB + program + ELSEWHERE + checks)


def test_an_lmdb_environment_that_can_be_written(tmp_path):
    program = """
        env = lmdb.open("b", map_size=1 << 21)
        def add():
            with env.begin(write=True) as txn: txn.put(b"new", txn.get(b"k"))
            return env.info()["map_size"]
        print(give(add), env.begin().get(b"new"))
    """
    assert printed(tmp_path, LMDB + program) == ["2097152 b'b'"]


def test_netcdf(tmp_path):
    program = """
        file, classic, both = netCDF4.Dataset("a.nc"), netCDF4.Dataset("b.nc"), netCDF4.MFDataset(["b.nc", "c.nc"])
        group, raw, time = file["g"], file["g/v"], file.dimensions["t"]
        raw.set_auto_maskandscale(False)
        alone = netCDF4.Dataset("c.nc")["v"]
    """
    checks = """
        show(
            file=lambda: (file.title, file["v"][:].tolist(), classic["v"][:].tolist(), out.isopen()),
            parts=lambda: (raw[:].tolist(), raw is group["v"], group.parent is file, len(time), alone[0].tolist()),
            several=lambda: both["v"][:].tolist(),
        )
    """
    assert_same(tmp_path, NETCDF + program + ELSEWHERE + checks)


def test_rasterio(tmp_path):
    program = """
        source, coarse = rasterio.open("a.tif"), rasterio.open("a.tif", overview_level=0)
        source.label = "own"
        with rasterio.open("a.tif") as closed: pass
        warped = WarpedVRT(source, crs="EPSG:3857", resampling=rasterio.enums.Resampling.bilinear)
        memory = rasterio.MemoryFile(open("a.tif", "rb").read())
        in_memory, band = memory.open(), rasterio.band(source, 1)
        with rasterio.Env(GDAL_NUM_THREADS="3"):
            show(
                source=lambda: (source.name, source.label, source.read(1)[2].tolist(), source.crs.to_epsg()),
                coarse=lambda: (coarse.shape, coarse.read().sum()),
                closed=lambda: (closed.closed, tuple(closed.transform), closed.shape),
                warped=lambda: (warped.read().tolist(), tuple(warped.bounds), warped.src_dataset is source),
                memory=lambda: (in_memory.read().sum(), memory.open().read().sum(), band.ds is source),
                options=lambda: rasterio.env.get_gdal_config("GDAL_NUM_THREADS"),
            )
    """
    assert_same(tmp_path, RASTER + program + ELSEWHERE + "        print(give(lambda: coarse.shape))")


REPLACE = "(write('new', ''), os.replace('new', {!r}))"


@pytest.mark.parametrize(
    ("setup", "expression", "cause"),
    [
        (HDF5, "h5py.File('a.h5', 'r+')['g/x']", "open for writing"),
        (HDF5, f"[h5py.File('a.h5'), {REPLACE.format('a.h5')}]", "deleted or replaced"),
        (LMDB, "lmdb.open('a').begin(write=True)", "open for writing"),
        (LMDB, "[(env := lmdb.open('a')).begin(), (t := env.begin(write=True)).delete(b'k'), t.commit()]", "written"),
        (LMDB, "lmdb.open('a').begin().cursor()", "Cursor"),
        (LMDB, f"[lmdb.open('a'), {REPLACE.format('a/data.mdb')}]", "deleted or replaced"),
        (NETCDF, "netCDF4.Dataset('a.nc', 'a')['v']", "open for writing"),
        (NETCDF, "netCDF4.Dataset('b.nc', 'a')", "open for writing"),
        (NETCDF, "netCDF4.Dataset('b.nc', memory=open('a.nc', 'rb').read())", "does not read from a file"),
        (RASTER, "rasterio.open('a.tif', 'r+')", "open for writing"),
        (RASTER, f"[rasterio.open('a.tif'), {REPLACE.format('a.tif')}]", "deleted or replaced"),
    ],
    ids=lambda value: value.split()[0][:24],
)
def test_what_cannot_be_opened_again_is_refused(tmp_path, setup, expression, cause):
    error = printed(tmp_path, f"{setup}        print(refusal({expression}))")[0]
    assert error.startswith("UnsendableError") and cause in error
