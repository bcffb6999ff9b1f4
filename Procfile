release: python manage.py release
web: python manage.py web
worker: python manage.py worker
beat: python manage.py beat
