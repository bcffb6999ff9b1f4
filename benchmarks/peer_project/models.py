from django.db import models


class Order(models.Model):
    data = models.JSONField()
