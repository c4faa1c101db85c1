from django.contrib import admin
from django.urls import path
from game.models import Account, Trade

admin.site.register([Account, Trade])
urlpatterns = [path("admin/", admin.site.urls)]
