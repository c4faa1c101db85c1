"""A daemon's HTTP endpoints."""

import urllib.error
import urllib.request

from support.stack import free_port


class Endpoint:
    def __init__(self) -> None:
        self.address = f"127.0.0.1:{free_port()}"
        self.headers: dict[str, str] = {}

    def get(self, path: str) -> tuple[int, str]:
        """The status is 0 while nothing listens."""
        request = urllib.request.Request(f"http://{self.address}{path}", headers=self.headers)
        try:
            with urllib.request.urlopen(request, timeout=60) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def metric(self, name: str, **labels: object) -> float:
        """The sum of the series that have these labels."""
        lines = [
            line
            for line in self.get("/metrics")[1].splitlines()
            if line.startswith(f"cellsync_{name}{{")
        ]
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        return sum(
            float(line.split()[-1]) for line in lines if all(part in line for part in wanted)
        )
