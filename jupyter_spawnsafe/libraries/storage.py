"""File formats, databases and downloads."""

from jupyter_spawnsafe.libraries.schema import CONNECTION, FILE_HANDLE, READ_HANDLE, Library, Refused

LIBRARY = Library(
    distributions={
        name: name for name in ("h5py", "rasterio", "duckdb", "lmdb", "sqlalchemy", "boto3", "webdataset", "gdown")
    },
    refused={
        FILE_HANDLE: "tables.open_file",
        READ_HANDLE: "h5py.File rasterio.open netCDF4.Dataset",
        Refused("a connection", reducers_send=True): "lmdb.open lmdb.Environment",
        CONNECTION: "psycopg2.connect psycopg.connect pymysql.connect mysql.connect duckdb.connect "
        "pymongo.MongoClient redis.Redis sqlalchemy.create_engine boto3.client",
    },
    refused_members="h5py",
    unsendable_with=dict.fromkeys(("h5py.File", "rasterio.open", "netCDF4.Dataset"), "w w- w+ x a r+"),
    lazy="webdataset.**",
    writes_modules="gdown.** git.** wget.**",
    stateless="h5py.** rasterio.open lmdb.open gdown.** wget.** requests.** httpx.** fsspec.** "
    "safetensors.** kagglehub.** boto3.client boto3.resource psutil.** packaging.**",
    faithful_members="requests.** safetensors.** kagglehub.** gdown.**",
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
