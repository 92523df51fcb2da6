"""`mrftext.models` in a checkout, where the models sit beside the package.

An installed copy has them in a folder `mrftext/models`, which Python prefers to this file.
"""

from pathlib import Path

__path__ = [str(Path(__file__).parent.with_name("models"))]
