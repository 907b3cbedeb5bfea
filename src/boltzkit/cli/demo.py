def run() -> None:
    raise ValueError("Not written yet.")
