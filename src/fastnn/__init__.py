from . import ops, reference
from ._config import get_num_threads, set_num_threads, show_config
