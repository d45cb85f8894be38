"""ItemStream: the iterator that Client.stream() returns, around a treadle_generator."""

from collections.abc import Iterator
from ctypes import c_void_p
from typing import TYPE_CHECKING, Any, TypeVar

from treadle import _library
from treadle._errors import Status
from treadle._future import Future

if TYPE_CHECKING:
    from typing_extensions import Self

    from treadle._client import Client

T = TypeVar("T")


class ItemStream(Iterator[Future[T]]):
    """The items of a generator that runs in the cluster, each as a future that has its value.

    If the generator raises, or is lost with its worker, so does this iterator, once it has yielded
    all the earlier items. Closing or dropping it stops the generator. One thread may read it.
    """

    def __init__(self, client: "Client") -> None:
        self._client = client
        self._is_closed = False
        self.pointer = c_void_p()  # the treadle_generator, for the caller to fill in

    def _take(self, output: Any) -> int:
        """Calls treadle_next_item(), and leaves the end and the generator's failure to the caller."""
        status: int = self._client._session.library.treadle_next_item(
            self.pointer, _library.FOREVER, output
        )
        return 0 if output[0] or status == Status.END else status

    def __next__(self) -> Future[T]:
        session = self._client._session
        session.require_own_process()
        [handle] = [0] if self._is_closed else session.call_for_handles(self._take)
        if not handle or self._is_closed:
            raise StopIteration
        future: Future[T] = Future(self._client, handle)
        if status := future._wait(0):
            raise future._exception_for(status)
        return future

    def close(self) -> None:
        """Stops the generator. The futures that it has yielded keep their values."""
        self._is_closed = True
        if self._client._session.pointer:
            self._client._session.library.treadle_generator_stop(self.pointer)

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if self._client._session.pointer:
            self._client._session.library.treadle_generator_free(self.pointer)
