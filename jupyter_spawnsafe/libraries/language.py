"""spaCy and NLTK."""

from jupyter_spawnsafe.libraries.schema import WHOLE, Library, WorkerApi

_PIPE = WorkerApi(
    "spaCy's workers", "delegate", "spacy", methods="pipe", sends=WHOLE, worker_count="n_process", one_is_serial=True
)

LIBRARY = Library(
    distributions={
        "spacy": "spacy",
        "nltk": "nltk",
    },
    worker_apis=(_PIPE,),
    contained="spacy.**",
    stateless="nltk.**",
    faithful_members="nltk.**",
    faithful="nltk.word_tokenize nltk.sent_tokenize nltk.words nltk.PorterStemmer nltk.SnowballStemmer "
    "nltk.WordNetLemmatizer nltk.RegexpTokenizer nltk.TweetTokenizer",
    uses_state_of={
        "nltk": "",
    },
)
