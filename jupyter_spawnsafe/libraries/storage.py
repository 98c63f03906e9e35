"""File formats, databases and downloads."""

from jupyter_spawnsafe.libraries.schema import CONNECTION, FILE_HANDLE, Library

LIBRARY = Library(
    distributions={
        name: name for name in ("h5py", "rasterio", "duckdb", "lmdb", "sqlalchemy", "boto3", "webdataset", "gdown")
    },
    refused={
        FILE_HANDLE: "h5py.File tables.open_file rasterio.open netCDF4.Dataset",
        CONNECTION: "psycopg2.connect psycopg.connect pymysql.connect mysql.connect duckdb.connect lmdb.open "
        "pymongo.MongoClient redis.Redis sqlalchemy.create_engine boto3.client",
    },
    lazy="webdataset.**",
    writes_modules="gdown.** git.** wget.**",
)
