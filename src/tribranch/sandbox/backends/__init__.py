"""The ways to make a sandbox: bubblewrap, Docker, Modal, and separate users inside an image."""
