"""The viewer: a page, served on loopback, that shows a run and can edit its room.

    frame loop                       page process                      browser
    viewer or watch_socket  ------>  runs, history, editor, server  -->  static/
                           messages                                 HTTP

The page process is started by `run --view`, or is `milliflow view` beside a running service.
"""
