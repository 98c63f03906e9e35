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
    stateless="h5py.** rasterio.open lmdb.open gdown.** wget.** requests.** httpx.** fsspec.** "
    "safetensors.** kagglehub.** boto3.client boto3.resource psutil.** packaging.**",
    faithful="requests.get safetensors.**.load_file kagglehub.** gdown.** psutil.cpu_count",
    unfaithful="requests.raw requests.iter_content requests.iter_lines",
    array_like="h5py.**",
    plain_results="h5py.shape",
    uses_state_of={
        "h5py": "numpy",
        "lmdb": "",
        "requests": "socket ssl http urllib3",
        "urllib3": "",
        "fsspec": "",
    },
)
