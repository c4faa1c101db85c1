from django.db import connection, transaction


def take_turn(get_response):
    def middleware(request):
        if request.method != "POST":
            return get_response(request)
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SELECT cellsync.take_turn()")
            return get_response(request)

    return middleware
