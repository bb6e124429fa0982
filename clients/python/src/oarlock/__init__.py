"""GraphScope sessions on clusters that Oarlock runs."""

from oarlock._session import ClusterError, session

__all__ = ["ClusterError", "session"]
