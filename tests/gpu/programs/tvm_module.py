"""The example with Apache TVM, as it is. The arguments are its file and the folder with its module."""

import runpy
import sys

from common import await_start

_, example, folder = sys.argv
sys.path.insert(0, folder)
sys.argv = [example, f"{folder}/product.so"]
main = runpy.run_path(example)["main"]
await_start()
main()
