from cryptography.fernet import Fernet

SECRET_KEY = "tests"
WEBHOOK_ENCRYPTION_KEYS = Fernet.generate_key().decode()
